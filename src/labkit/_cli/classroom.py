"""The commands of a class: `open` for the instructor, and the others for a learner."""

import contextlib
from typing import TYPE_CHECKING, Annotated

import typer

from labkit._classroom import addresses
from labkit._classroom.link import Link
from labkit._cli.console import out, report
from labkit._course.membership import WHAT_IS_SENT
from labkit._errors import LabError
from labkit._stack.workspace import Workspace

if TYPE_CHECKING:
    from labkit._classroom.server import Addresses

app = typer.Typer(help="The class board: slides, tallies and who is stuck.", no_args_is_help=True)
_HOW_TO_LEAVE = "`./labctl class leave` stops this."


@app.command("open")
def open_board(
    host: Annotated[
        str, typer.Option(help="Where to listen. 0.0.0.0 lets the room's network reach the board.")
    ] = "127.0.0.1",
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="Default: the last one used, or 18800.")
    ] = None,
    url: Annotated[str | None, typer.Option(help="The board's address behind a proxy.")] = None,
    new: Annotated[
        bool, typer.Option("--new", help="Begin a new class. The old one moves to workbook/kept.")
    ] = False,
) -> None:
    """Serve the projector's page and your private page, until Ctrl-C. It needs no stack."""
    from labkit._classroom import room as rooms  # slow to import, so not for every command
    from labkit._classroom import server

    root = Workspace.find().root
    public = None if url is None else addresses.read_board_address(url)
    with rooms.only_board(root):
        room = None if new else rooms.Room(root / rooms.FOLDER)
        if port is None:
            port = (room and room.settings.port) or server.DEFAULT_PORT
        with server.listen(host.strip(), port) as listener:
            # After the port is ours, so that a command that fails does not end a class.
            if new and (kept := rooms.put_away(root)):
                report(f"The earlier class is now in {kept.relative_to(root)}")
            room = room or rooms.Room(root / rooms.FOLDER)
            room.remember_port(listener.getsockname()[1])
            found = server.addresses_of(listener, room, public)
            _print_addresses(found, has_proxy=public is not None, learners=len(room.learners))
            with contextlib.suppress(KeyboardInterrupt):
                server.serve(listener, root, room, found.join)
    out.print("The board is closed. `./labctl class open` continues the same class.")


@app.command()
def join(
    address: Annotated[
        str, typer.Argument(metavar="ADDRESS", help="The join address from your instructor.")
    ],
    name: Annotated[str, typer.Option("--name", metavar="NAME", help="Your instructor sees it.")],
) -> None:
    """Send your answers and progress to your instructor's board. Never your code or output."""
    link = Link(Workspace.find())
    member = link.member_for(address, name)
    out.print(f"This is sent to the board: {WHAT_IS_SENT}")
    out.print("Only your instructor's private page shows your name. The projector does not.")
    try:
        link.join(member)
    except LabError as error:
        raise LabError(f"You have not joined this class. {error}") from None
    out.print(f"You have joined as {member.name}. {_HOW_TO_LEAVE}", style="bold green")


@app.command()
def status() -> None:
    """Say whether your progress reaches a board. Exits 0 only if it does."""
    link = Link(Workspace.find())
    if (member := link.membership.member) is None:
        out.print("You have not joined a class, so nothing is sent.")
        raise typer.Exit(1)
    out.print(f"You have joined {member.address} as {member.name}.")
    if problem := link.problem:
        out.print(f"Your progress does not reach the board. {problem}", style="red")
        out.print("You can go on with the labs. What the board has missed is sent later.")
        raise typer.Exit(1)
    out.print("The board received your last report.", style="green")


@app.command()
def leave() -> None:
    """Stop sending to the board."""
    if Link(Workspace.find()).leave():
        out.print("You have left the class. Nothing more is sent. The board keeps what it has.")
    else:
        out.print("You have not joined a class, so nothing is sent.")


def resume(workspace: Workspace) -> None:
    """For `up`, which a problem with the class must not stop."""
    link = Link(workspace)
    try:
        link.accept_invitation()
        link.resume()
        if member := link.membership.member:
            report(f"You are in a class as {member.name}. Its board gets {WHAT_IS_SENT}")
            report(_HOW_TO_LEAVE)
    except (LabError, OSError) as error:
        report(f"Nothing is sent to a class board. {error}")


def _print_addresses(found: "Addresses", *, has_proxy: bool, learners: int) -> None:
    continued = f" Learners so far: {learners}. For a new class, use --new." if learners else ""
    out.print(f"The board is open.{continued}", style="bold green")
    out.print(f"  Projector:  {found.projector}")
    out.print(f"  Private:    {found.private}")
    out.print(f"  Join:       {found.join}")
    for each in found.alternatives:
        out.print(f"  or:         {each}")
    out.print(f'Each learner runs: ./labctl class join {found.join} --name "NAME"')
    out.print("Keep this terminal off the projector: the first two addresses are for you only.")
    if not found.is_loopback:
        out.print("The network can reach this port, and the traffic on it is not encrypted.")
    elif not has_proxy:
        out.print("Only this machine can join. For a room's network, add `--host 0.0.0.0`.")
    out.print("Ctrl-C closes the board. Nothing is lost.")
