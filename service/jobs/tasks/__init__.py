"""What runs in work processes. Their parents import these too, so heavy imports wait until they are used."""
