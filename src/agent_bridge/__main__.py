from agent_bridge.entry import main

main()
