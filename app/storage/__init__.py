"""Tables, repositories, encryption and migrations."""
