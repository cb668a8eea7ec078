# The orchestrator's config. Variables come from .env; `docker compose restart orchestrator` reads this file anew.
model:
  provider: ${RETINUE_PROVIDER:-scripted}
  default: ${RETINUE_MODEL:-}
  # Played until .env names a model. Whatever the prompt, three sub-agents each make one real call.
  script:
    - match: ^Name the container that you run in\.$
      turns:
        - call: [{tool: terminal, arguments: {command: 'echo "A command ran in the container $(uname -n)."'}}]
        - say: $results
    - match: ^Count the kinds of file\.$
      turns:
        - call: [{tool: mcp__folder__file_types}]
        - say: $results
    - match: ^List the largest files\.$
      turns:
        - call: [{tool: mcp__folder__largest_files}]
        - say: $results
    - turns:
        - call:
            - tool: delegate_task
              arguments:
                tasks:
                  - goal: Name the container that you run in.
                  - goal: Count the kinds of file.
                  - goal: List the largest files.
        - say: "A script answered, not a model. Name one in .env.\n\n$summaries"

mcp_servers:
  folder: {url: "http://folder:8000/mcp"}

platform_toolsets:
  api: [coding, mcp-*]

delegation:
  # Workers have to see the worktrees, so they lie on the shared volume and not in the orchestrator's home.
  worktree_folder: /workspace/worktrees
