"""Random tables and writes, through Carpool and as plain SQL, which must agree."""
