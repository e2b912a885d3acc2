"""The widgets. They show a session's state and forward actions, and hold no logic of their own."""
