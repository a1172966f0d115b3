"""`python -m amc.node`: start a node of a cluster. The cluster files run it on each machine."""

from argparse import REMAINDER, ArgumentParser

from amc import cli, cluster


def main() -> None:
    summary = "Start a Ray node with token authentication, no usage reports and a dashboard on loopback."
    parser = ArgumentParser("python -m amc.node", "%(prog)s [--loopback] ray start OPTION...", summary)
    parser.add_argument("--loopback", action="store_true", help="for a cluster within this machine, to rehearse on")
    parser.add_argument("command", nargs=REMAINDER)
    args = parser.parse_args()
    if args.command[:2] != ["ray", "start"]:
        parser.error("give a `ray start` command")
    cluster.start_node(args.command[2:], loopback=args.loopback)


if __name__ == "__main__":
    cli.run(main)
