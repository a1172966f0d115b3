"""`python -m amc.node`: start a node of a cluster. The cluster files run it on each machine."""

from argparse import ArgumentParser

from amc import cli


def main() -> None:
    parser = ArgumentParser(
        prog="python -m amc.node",
        description="Start a Ray node with token authentication, no usage reports and a dashboard on loopback. "
        "Other options go to `ray start`.",
        allow_abbrev=False,
    )
    parser.add_argument("--join", metavar="HOST:PORT", help="the head to join; without it, this node is the head")
    parser.add_argument("--loopback", action="store_true", help="for a cluster within this machine, to rehearse on")
    args, options = parser.parse_known_args()
    from amc.cluster import start_node

    start_node(args.join, options, loopback=args.loopback)


if __name__ == "__main__":
    cli.run(main)
