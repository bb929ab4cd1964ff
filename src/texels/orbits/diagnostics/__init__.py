"""What is measured along orbits, and what is derived and drawn from it afterwards."""
