import csv
import sys
from argparse import Namespace

from tenants.shapes import validate
from tenants.spreadsheet import as_text
from tenants.terminal import Commands, add_tenant_command, pairs


def recommend(arguments: Namespace) -> None:
    """Print recommendations as CSV: user,item,rank,score."""
    from recsys.serving import scorecards, visitors
    from recsys.serving.live import open_recommender
    from recsys.serving.shapes import ScorecardRequest

    if not (arguments.user or arguments.item or arguments.all_users):
        arguments.parser.error("one of --user, --item or --all-users is required")
    asked = {"user": arguments.user, "items": arguments.item, "limit": arguments.limit, "filter": arguments.filter}
    request = validate(ScorecardRequest, asked | {"context": pairs(arguments.context, "--context")})
    live = open_recommender(arguments.name)
    lister, records = scorecards.Lister(live, request), live.edition.shelf.records
    lister.page(visitors.Visitor())  # A filter is refused before anything is printed.
    out = csv.writer(sys.stdout, lineterminator="\n")
    out.writerow(["user", "item", "rank", "score"])
    for visitor in visitors.everyone(live) if arguments.all_users else [visitors.find(live, request.user, None)]:
        page, user = lister.page(visitor), as_text(visitor.user or "")
        rows = enumerate(zip(page.variants.tolist(), page.ranking.scores.tolist(), strict=True), 1)
        out.writerows(
            (user, as_text(records[row]["ref"]), rank, scorecards.rounded(score)) for rank, (row, score) in rows
        )


def register(commands: Commands) -> None:
    parser = add_tenant_command(commands, "recommend", recommend)
    parser.set_defaults(parser=parser)
    parser.add_argument("name", metavar="NAME", help="the recommender")
    who = parser.add_mutually_exclusive_group()
    who.add_argument("--user", metavar="ID")
    who.add_argument("--all-users", action="store_true")
    parser.add_argument("--item", action="append", default=[], metavar="ID", help="repeat it for a basket")
    parser.add_argument("--limit", type=int, default=10)
    parser.add_argument("--filter")
    parser.add_argument("--context", action="append", default=[], metavar="NAME=VALUE")
