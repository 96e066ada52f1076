from tenants.terminal import Commands


def register(commands: Commands) -> None:
    pass
