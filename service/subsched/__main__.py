"""`python -m subsched`."""

from subsched.cli import main

if __name__ == "__main__":
    main()
