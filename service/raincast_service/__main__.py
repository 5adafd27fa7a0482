from raincast_service.cli import main

main()
