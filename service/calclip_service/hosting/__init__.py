"""The processes of a replica, the wire between them, and Ray."""
