name: agent-chaperone
