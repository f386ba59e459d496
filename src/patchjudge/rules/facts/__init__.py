"""What more than one rule or signal needs to know about a patch."""
