from crossbayes.cli import main

main()
