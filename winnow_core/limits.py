"""Every limit on reading mail. Past a limit, a message is scored on what was read; it is never refused.

They count work and not time, so that a message reads the same on a busy machine as on an idle one.
"""

KIB = 1024
MIB = 1024 * KIB

# What is looked at.
MESSAGE_BYTES = 128 * MIB
HEADER_BYTES = 256 * KIB  # of a header block, from its end; above that only the vital headers are picked out
SOURCE_CHARACTERS = 32 * MIB  # of all text parts together
PARTS = 25_000  # after these the rest is read as plain text
DASHED_LINES = 200_000  # lines that could be boundaries; likewise
NESTING = 32  # multiparts that lie deeper are read as if they lay at this depth
ENCODED_NESTING = 3  # attached messages in base64 or quoted-printable, one inside another
ENCODED_WORDS = 20_000  # in all header blocks together
BOUNDARY_BYTES = 256
HTML_TAGS = 150_000  # after these all text counts as visible
HTML_NESTING = 512  # as in browsers
HTML_STYLES = 5_000  # different styled tags, and selectors of style sheets
STYLE_BYTES = 2_000
RULES_PER_TAG = 16
TAG_BYTES = 16 * KIB  # of a tag that spans two windows

# What is held at one time.
BLOCK_BYTES = 128 * KIB
WINDOW_CHARACTERS = 64 * KIB

# What a Message keeps, in characters unless the name says otherwise.
HEADERS = 24_000
HEADER_NAME = 76
HEADER_VALUE = 400
VITAL_VALUE = 2_000
SIGNATURE_VALUE = 160
TEXT = 12_000
HIDDEN = 2_000
LINK_COUNT = 60
LINK_TARGET = 200
LINK_TEXT = 100
ATTACHMENT_COUNT = 30
ATTACHMENT_NAME = 120
MARKUP_WORDS = 200
MARKUP_WORD = 80

# Files other than mail are refused past this.
TABLE_BYTES = 256 * MIB
