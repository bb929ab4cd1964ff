from texels.cli import main

main()
