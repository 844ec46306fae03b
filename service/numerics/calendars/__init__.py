"""Times → steps: the calendars that series keep, how they are found, and transactions gathered on them."""
