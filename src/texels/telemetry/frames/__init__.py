"""Taking space packets out of TM and AOS transfer frames."""
