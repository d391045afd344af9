"""`python -m tilecc`."""

from tilecc.cli import main

if __name__ == "__main__":
    main(prog_name="tilecc")
