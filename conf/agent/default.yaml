# The defaults of AgentSettings and Rules.
{}
