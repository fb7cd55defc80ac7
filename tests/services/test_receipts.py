"""Which receipts are logged when COMMIT times out, and its outcome is unknown."""

import logging
import re

import pytest
from sqlalchemy import Engine, event

from app.errors import StorageUnavailableError
from app.services import api_keys, erasures, opt_outs
from app.services.startup import initialize_database, open_runtime
from app.storage.columns import utc_now
from app.storage.repositories import speakers
from app.storage.repositories.api_keys import Role
from app.storage.repositories.events import COMMAND_LINE
from tests.services.support import with_initial_model


def test_only_lift_receipts_require_an_acknowledged_commit(settings, caplog):
    def raise_timeout(connection):
        connection.connection.rollback()
        raise StorageUnavailableError("COMMIT timed out.")

    def collect_receipt_prefixes(operation, *arguments):
        caplog.clear()
        with caplog.at_level(logging.INFO, "app.services"), pytest.raises(StorageUnavailableError, match="COMMIT"):
            operation(runtime, *arguments)
        return set(re.findall(r"vx[a-z](?=_)", caplog.text))

    initialize_database(with_initial_model(settings))
    with open_runtime(settings) as runtime:
        with runtime.database.begin() as connection:
            speaker = speakers.lock_or_create_row(connection, "john")
        key, _ = api_keys.create_key(runtime, COMMAND_LINE, "page", Role.CLIENT, evidence=False)
        opt_outs.opt_out_speaker(runtime, COMMAND_LINE, "cori")
        event.listen(Engine, "commit", raise_timeout)
        try:
            assert collect_receipt_prefixes(erasures.erase_speaker, COMMAND_LINE, "john") == {"vxe", "vxi"}
            assert collect_receipt_prefixes(erasures.erase_idle_speakers, [speaker], utc_now()) == {"vxe", "vxi"}
            assert collect_receipt_prefixes(opt_outs.opt_out_speaker, COMMAND_LINE, "john") == {"vxe", "vxi", "vxo"}
            assert collect_receipt_prefixes(api_keys.revoke_key, COMMAND_LINE, key.id) == {"vxr"}
            assert collect_receipt_prefixes(opt_outs.lift_opt_out, COMMAND_LINE, "cori") == set()
        finally:
            event.remove(Engine, "commit", raise_timeout)
