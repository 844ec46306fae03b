"""What Fitline is compared with. These run in the peers' own environment and import nothing from `service`."""
