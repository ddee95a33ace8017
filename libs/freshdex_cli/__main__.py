from freshdex_cli.main import main

main()
