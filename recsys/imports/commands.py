import sys
import time
from argparse import ArgumentParser, Namespace
from pathlib import Path

from recsys.imports import limits, matching, services
from recsys.imports.models import Import
from recsys.imports.questions import Question, Unclear
from recsys.imports.shapes import Options, Receipt
from tenants import jobs
from tenants.audit import COMMAND_LINE
from tenants.errors import Refused
from tenants.shapes import validate
from tenants.terminal import Commands, add_group, add_tenant_command, say, show, show_rows

_WORKER_BYTES = 100 * limits.MB
_HOW_TO_ANSWER = {
    "mapping": "Confirm with --accept, or correct it with --map FIELD=COLUMN and --kind. The answer is remembered.",
    "dates": "Choose with --dates day-first or --dates month-first.",
    "decimal": "Choose with --decimal point or --decimal comma.",
    "held": "Use --force if the file is right.",
}


def add_answers(parser: ArgumentParser) -> None:
    parser.add_argument("--kind", choices=("items", "events", "customers"), help="if the columns do not say")
    parser.add_argument("--sheet", help="only this sheet of a workbook, or file of an archive")
    parser.add_argument("--map", action="append", metavar="FIELD=COLUMN", help="correct the proposed mapping")
    parser.add_argument("--accept", action="store_true", help="confirm the proposed mapping")
    parser.add_argument("--dates", choices=("day-first", "month-first"), help="for a column that fits both")
    parser.add_argument("--decimal", choices=("point", "comma"), help="for a column that fits both")
    parser.add_argument("--join-on", metavar="NAME", help="add the columns to customers by id, email or an attribute")


def given_options(arguments: Namespace) -> dict[str, object]:
    given = {name: value for name in Options.model_fields if (value := getattr(arguments, name, None))}
    for pair in arguments.map or ():
        field, equals, column = pair.partition("=")
        if not equals:
            raise Refused("invalid", f"--map takes FIELD=COLUMN, not {pair!r}.")
        given.setdefault("mapping", {})[field.strip()] = column.strip()
    return given


class _Reporter:
    """Says how far a long import is, at most every two seconds."""

    def __init__(self) -> None:
        self._last = time.monotonic()

    def __call__(self, step: str, rows: int, total: int | None) -> None:
        if time.monotonic() - self._last > 2:
            self._last = time.monotonic()
            say(f"{step.title()}: {rows:,}{f' of {total:,}' if total else ''} rows")


def _show(arguments: Namespace, receipt: Receipt) -> None:
    fields = receipt.model_dump(mode="json")
    if arguments.json:
        show(arguments, fields)
        return
    always = ("added", "changed", "skipped")
    lists = ("sheets", "notes", "problems", "question")
    show(arguments, {name: value for name, value in fields.items() if (value or name in always) and name not in lists})
    if receipt.question:
        print(f"question: {receipt.question.text}")
    for sheet in receipt.sheets:
        if sheet.mapping:
            print(f"columns: {', '.join(f'{field} = {column!r}' for field, column in sheet.mapping.items())}")
    for problem in receipt.problems[:20]:
        print(f"{f'{problem.sheet}, ' if problem.sheet else ''}line {problem.line}: {problem.reason}")
    if receipt.skipped > 20:
        say(f"All {receipt.skipped:,} skipped rows: reco imports skipped {arguments.slug} {receipt.id}")
    for note in receipt.notes:
        say(note)


def follow(record: Import) -> Import:
    """Waits for a queued import, and runs it here if no worker does."""
    report = _Reporter()
    while record.state == Import.State.QUEUED:
        if not jobs.workers_are_running():
            for kind in (services.SMALL_JOB, services.LARGE_JOB):
                jobs.run_here(kind, record.pk)
        if progress := services.receipt(record).progress:
            report(progress.step, progress.rows, progress.total)
        time.sleep(0.1)
        record.refresh_from_db()
    return record


def finish(arguments: Namespace, record: Import) -> None:
    """Prints the receipt, or refuses with what the import waits for."""
    again = f"reco imports answer {arguments.slug} {record.pk}"
    if record.question:
        question = Question(**record.question)
        raise Refused("unclear", f"{question.text} {_HOW_TO_ANSWER[question.topic]} The command is: {again}")
    if record.state == Import.State.HELD:
        raise Refused("held", f"{record.error} If the file is right: {again} --force")
    if record.state == Import.State.FAILED:
        raise Refused("failed", record.error or "")
    _show(arguments, services.receipt(record))


def import_file(arguments: Namespace) -> None:
    """Import a file of items, events or customers, and print its receipt."""
    path, options = Path(arguments.file), validate(Options, given_options(arguments))
    try:
        with path.open("rb") as file:
            size = path.stat().st_size
            limits.check(size, limits.FILE_BYTES, "The size of the file", "bytes")
            # A pipe can be read only once, so it is stored first, as an upload is.
            if arguments.background or not path.is_file() or (size > _WORKER_BYTES and jobs.workers_are_running()):
                chunks = iter(lambda: file.read(limits.MB), b"")
                record = services.submit(path.name, chunks, options, actor=COMMAND_LINE)
                finish(arguments, record if arguments.background else follow(record))
                return
        record = services.import_here(path, options, actor=COMMAND_LINE, progress=_Reporter())
    except BrokenPipeError:
        raise
    except OSError as error:
        raise Refused("unreadable", f"{error.filename or path}: {error.strerror or error}.") from None
    except Refused as refusal:
        hint = _HOW_TO_ANSWER.get(refusal.question.topic if isinstance(refusal, Unclear) else refusal.code, "")
        raise Refused(refusal.code, f"{refusal.message} {hint}".strip()) from None
    finish(arguments, record)


def list_imports(arguments: Namespace) -> None:
    """List the latest 100 imports."""
    shown = ("id", "name", "state", "created", "kind", "added", "changed", "skipped")
    receipts = (services.receipt(record).model_dump(mode="json") for record in Import.objects.order_by("-id")[:100])
    show_rows(arguments, ({name: receipt[name] for name in shown} for receipt in receipts))


def show_import(arguments: Namespace) -> None:
    """Print an import's receipt, or its progress."""
    _show(arguments, services.receipt(services.get_import(arguments.id)))


def show_skipped(arguments: Namespace) -> None:
    """Print an import's skipped rows as CSV."""
    sys.stdout.buffer.writelines(text.encode() for text in services.skipped_csv(services.get_import(arguments.id)))


def answer_import(arguments: Namespace) -> None:
    """Answer the question of an uploaded file or feed, or release one that is held."""
    options = validate(Options, given_options(arguments))
    finish(arguments, follow(services.answer(services.get_import(arguments.id), options, actor=COMMAND_LINE)))


def undo_import(arguments: Namespace) -> None:
    """Take an import back, or drop one that waits for an answer."""
    record = services.undo(services.get_import(arguments.id), actor=COMMAND_LINE)
    show(arguments, {"id": record.pk, "state": record.state})


def list_unmatched(arguments: Namespace) -> None:
    """List what order lines name that is not in the catalogue."""
    if (rate := matching.match_rate()) is not None:
        say(f"{rate:.1%} of events match an item in the catalogue.")
    show_rows(arguments, matching.unmatched(max(arguments.limit, 0)))


def link_item(arguments: Namespace) -> None:
    """Say which catalogue item a reference in order lines means. Without ITEM, take the link away."""
    matching.link({arguments.reference: arguments.item}, actor=COMMAND_LINE)


def register(commands: Commands) -> None:
    parser = add_tenant_command(commands, "import", import_file, offers_json=True)
    parser.add_argument("file", metavar="FILE")
    parser.add_argument("--dry-run", action="store_true", help="print the receipt and change nothing")
    parser.add_argument("--full", action="store_true", help="make the items that the file lacks unavailable")
    parser.add_argument("--background", action="store_true", help="hand the file to a worker and return at once")

    group = add_group(commands, "imports", "Receipts, skipped rows, undo and unmatched items.")
    add_tenant_command(group, "list", list_imports, offers_json=True)
    by_id = {"show": show_import, "skipped": show_skipped, "answer": answer_import, "undo": undo_import}
    parsers = {name: add_tenant_command(group, name, run, offers_json=name != "skipped") for name, run in by_id.items()}
    for each in parsers.values():
        each.add_argument("id", type=int, help="from the receipt, or `reco imports list`")
    for each in (parser, parsers["answer"]):
        add_answers(each)
        each.add_argument("--force", action="store_true", help="apply a full catalogue that is much shorter")
    add_tenant_command(group, "unmatched", list_unmatched, offers_json=True).add_argument(
        "--limit", type=int, default=100
    )
    link = add_tenant_command(group, "link", link_item)
    link.add_argument("reference", metavar="REFERENCE")
    link.add_argument("item", metavar="ITEM", nargs="?")
