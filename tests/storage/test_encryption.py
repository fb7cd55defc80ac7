import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.errors import EncryptionKeyError
from app.storage.encryption import Keyring, compute_hmac

OLD, NEW = "old" * 8, "new" * 8


@given(st.binary(), st.lists(st.text(), max_size=3))
def test_decryption_inverts_encryption(data, context):
    assert Keyring([OLD]).decrypt(Keyring([OLD]).encrypt(data, *context), *context) == data


def test_encrypting_twice_gives_different_bytes():
    keyring = Keyring([OLD])
    assert keyring.encrypt(b"voice") != keyring.encrypt(b"voice")


def test_any_changed_byte_is_detected():
    keyring = Keyring([OLD])
    encrypted = keyring.encrypt(b"voice")
    for position in range(len(encrypted)):
        with pytest.raises(EncryptionKeyError):
            keyring.decrypt(encrypted[:position] + bytes([encrypted[position] ^ 1]) + encrypted[position + 1 :])


@pytest.mark.parametrize("context", [("audio", "cori"), ("voiceprint", "john"), ("audioj", "ohn"), ("audio",)])
def test_a_value_decrypts_only_in_its_context(context):
    keyring = Keyring([OLD])
    with pytest.raises(EncryptionKeyError, match="another record"):
        keyring.decrypt(keyring.encrypt(b"voice", "audio", "john"), *context)


def test_the_first_key_encrypts_and_all_decrypt():
    both = Keyring([NEW, OLD])
    assert both.decrypt(Keyring([OLD]).encrypt(b"voice")) == b"voice"
    assert Keyring([NEW]).decrypt(both.encrypt(b"voice")) == b"voice"
    with pytest.raises(EncryptionKeyError, match="another encryption key"):
        Keyring([OLD]).decrypt(both.encrypt(b"voice"))


def test_an_hmac_depends_on_key_data_and_context():
    cases = [(b"a", b"voice", "john"), (b"b", b"voice", "john"), (b"a", b"other", "john"), (b"a", b"voice", "cori")]
    assert len({compute_hmac(*case) for case in cases * 2}) == len(cases)
