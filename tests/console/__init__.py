"""The console in real browsers. A package, so that pytest ends the fixtures of that scope when it leaves."""
