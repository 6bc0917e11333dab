"""One function per job, from data objects to a typed result. Nothing here touches a file."""
