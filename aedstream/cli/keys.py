import os
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from ..errors import AedstreamError
from ..safe_files import write_file
from . import options


@click.command("keys")
@click.argument("name", type=options.FILE_STEM)
def command(name: Path) -> None:
    """Make a CURVE key pair: NAME.key to hand out, and NAME.key_secret to keep."""
    from zmq.auth import create_certificates

    public = Path(f"{name}.key")
    secret = Path(f"{name}.key_secret")
    for path in (public, secret):
        if os.path.lexists(path):
            raise AedstreamError(f"{path} exists; choose another name")
    old_mask = os.umask(0o077)
    try:
        with TemporaryDirectory(dir=name.parent, prefix=".keys-") as folder:
            new_public, new_secret = create_certificates(folder, "new")
            write_file(secret, Path(new_secret).read_bytes())
            write_file(public, Path(new_public).read_bytes())
    except OSError as error:
        raise AedstreamError(f"{name}: {error.strerror}; choose another place") from None
    finally:
        os.umask(old_mask)
    public.chmod(0o644)
    print(public, secret, sep="\n")
