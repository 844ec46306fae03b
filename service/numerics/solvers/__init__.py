"""One solver a file. `registry` lists them; `base` says what each takes and gives."""
