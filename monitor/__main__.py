from civitals.monitor.cli.main import main

main()
