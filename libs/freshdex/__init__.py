"""What the freshdex services share."""
