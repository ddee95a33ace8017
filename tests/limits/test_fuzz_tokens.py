"""OIDC tokens, and the keys that an issuer publishes."""

import time
from contextlib import suppress

import jwt
import orjson
import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from hypothesis import strategies as st
from jwt.utils import base64url_encode

from freshdex.config.oidc import Oidc
from freshdex.errors import TransientError, UnauthenticatedError
from freshdex_query.oidc import Issuer
from tests.limits.fuzzing import bodies, damaged, fuzz

KEY, OTHER_KEY = (ec.derive_private_key(number, ec.SECP256R1()) for number in (2**200, 2**201))
ES256 = jwt.get_algorithm_by_name("ES256")
KEY_SET = {"keys": [ES256.to_jwk(KEY.public_key(), as_dict=True) | {"kid": "a", "use": "sig", "alg": "ES256"}]}
HEADER = {"alg": "ES256", "typ": "JWT", "kid": "a"}
CLAIMS = {
    "iss": "https://issuer.test",
    "aud": ["freshdex"],
    "exp": 2**32,
    "nbf": 1,
    "iat": 1,
    "sub": "ana",
    "email": "ana@a.test",
    "email_verified": True,
    "groups": ["sales"],
}


def token(header=orjson.dumps(HEADER), claims=orjson.dumps(CLAIMS), key=KEY):  # noqa: B008
    signed = base64url_encode(header) + b"." + base64url_encode(claims)
    return (signed + b"." + base64url_encode(ES256.sign(signed, key))).decode()


async def identify(offered, key_set=orjson.dumps(KEY_SET)):  # noqa: B008
    class Published(Issuer):
        async def _download_keys(self):
            return key_set

    return await Published(Oidc(issuer=CLAIMS["iss"], audience="freshdex")).identify(offered)


async def test_the_token_that_the_others_damage_is_valid():
    assert "group:sales" in (await identify(token())).principals


@fuzz(150, header=bodies(HEADER), data=st.data())
async def test_no_header_or_spelling_makes_up_for_another_key(header, data):
    for forged in (token(header, key=OTHER_KEY), data.draw(damaged(token(key=OTHER_KEY)))):
        with pytest.raises(UnauthenticatedError):
            await identify(forged)


@fuzz(200, claims=bodies(CLAIMS))
async def test_any_signed_claims_give_a_search_key_or_a_refusal(claims):
    with suppress(UnauthenticatedError):
        key = await identify(token(claims=claims))
        assert key.scope == "search"
        assert key.expires_at > time.time()
        assert all(one.startswith(("user:", "group:")) for one in key.principals)


@fuzz(150, key_set=bodies(KEY_SET))
async def test_no_damaged_key_set_admits_another_key(key_set):
    with pytest.raises((UnauthenticatedError, TransientError)):
        await identify(token(key=OTHER_KEY), key_set)
