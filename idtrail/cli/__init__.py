"""The command line. Commands import what they need when they run, so that `--help` stays quick."""

import atexit
import gc
import logging

import click

from idtrail.cli.bias import bias
from idtrail.cli.calibrate import calibrate
from idtrail.cli.cite import cite
from idtrail.cli.demo import demo
from idtrail.cli.deployments import deployments
from idtrail.cli.doctor import doctor
from idtrail.cli.export import export
from idtrail.cli.fit import fit
from idtrail.cli.forget import forget
from idtrail.cli.import_ import import_
from idtrail.cli.init import init
from idtrail.cli.occupancy import occupancy
from idtrail.cli.options import workspace_option
from idtrail.cli.pin import pin
from idtrail.cli.query import query
from idtrail.cli.rebuild import rebuild
from idtrail.cli.report import report
from idtrail.cli.review import review
from idtrail.cli.run import run
from idtrail.cli.score import score
from idtrail.cli.serve import serve
from idtrail.cli.simulate import simulate
from idtrail.cli.status import status
from idtrail.errors import IdtrailError


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except IdtrailError as error:
            raise click.ClickException(str(error)) from error
        except BrokenPipeError:
            raise
        except OSError as error:
            where = f" ({error.filename})" if error.filename else ""
            raise click.ClickException(
                f"{error.strerror or error}{where}. What was stored before is unharmed."
            ) from error


class _Echo(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        click.echo(record.getMessage(), err=True)


@click.group(
    cls=_Commands,
    commands=[
        bias,
        calibrate,
        cite,
        export,
        report,
        review,
        demo,
        deployments,
        doctor,
        fit,
        forget,
        import_,
        init,
        occupancy,
        pin,
        query,
        rebuild,
        run,
        score,
        serve,
        simulate,
        status,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@workspace_option
@click.version_option(package_name="idtrail")
def main() -> None:
    """Track what records were first reported as, and fit models that allow for the mistakes."""
    # Most objects are the libraries' own and last to the end, so collecting seldom, and not at exit, saves time.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    log = logging.getLogger("idtrail")
    log.handlers, log.propagate = [_Echo()], False
    log.setLevel(logging.INFO)
