"""Source in, PTX and a manifest out. Private: never touches a GPU."""
