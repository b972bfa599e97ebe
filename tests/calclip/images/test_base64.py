import base64
from urllib.parse import quote

import pytest

from calclip.errors import InvalidImage
from calclip.images.sources import from_base64

BYTES = bytes(range(256))
BASE64 = base64.b64encode(BYTES).decode()


@pytest.mark.parametrize(
    "text",
    [
        BASE64,
        BASE64.rstrip("="),
        base64.encodebytes(BYTES).decode().replace("\n", "\r\n"),
        base64.urlsafe_b64encode(BYTES).decode(),
        f" data:image/png;base64,{BASE64}\n",
        f"DATA:;charset=utf-8;base64,{quote(BASE64)}",
    ],
    ids=["plain", "unpadded", "wrapped", "url-safe", "data-url", "escaped"],
)
def test_base64_is_read_as_people_send_it(text):
    assert from_base64(text) == BYTES


@pytest.mark.parametrize("text", ["cat.jpg", "ü", "A", "QQ==QQ==", f"b'{BASE64}'", "\ud800"], ids=range(6))
def test_other_text_is_not_taken_for_base64(text):
    with pytest.raises(InvalidImage, match="base64"):
        from_base64(text)


@pytest.mark.parametrize("url", ["https://example.com/cat.jpg", " S3://bucket/cat", "file:///cat.jpg"])
def test_a_url_is_refused_with_the_reason(url):
    with pytest.raises(InvalidImage, match="never fetches"):
        from_base64(url)
