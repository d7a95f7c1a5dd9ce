"""`python -m firstword`, which is how torchrun and Accelerate launch it."""

from firstword.cli.main import main

if __name__ == "__main__":
    main()
