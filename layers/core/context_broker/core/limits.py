"""The stated limits on input. docs/reference/api.md lists them."""

BODY_BYTES = 32_000_000
# Above what the providers take: 50 MB at OpenAI, and 32 MB at Anthropic.
CHAT_BODY_BYTES = 64_000_000
# A message of this size still fits a Lambda request, which is capped at 6 MB.
MESSAGE_BYTES = 4_000_000
BATCH_MESSAGES = 500
TOOL_CALLS = 512
NESTING = 64
# Decoded, a value takes 20 to 50 times the three bytes of `{},`, so a body's size is no bound.
JSON_VALUES = 1_000_000
# Each is a row of the keyword index. One message of random Chinese has up to 1.4 million.
DISTINCT_TERMS = 1_500_000
NAME_CHARS = 256
TITLE_CHARS = 2_000
METADATA_KEYS = 64
METADATA_BYTES = 8_192
QUERY_CHARS = 100_000
HISTORY_MESSAGES = 10_000
RESULTS = 100
LISTED = 1_000
FACT_CHARS = 10_000
GUIDANCE_CHARS = 200_000
# In base64, a file of this size still fits a request.
FILE_BYTES = 20_000_000
# A document's text. With its headings it is one record of a bundle, which must fit a request.
DOCUMENT_BYTES = 3_000_000
DOCUMENT_PAGES = 2_000
DOCUMENT_PASSAGES = 50_000
DOCX_XML_BYTES = 40_000_000
# For reading one file. On AWS, a tool has 25 seconds in all.
PARSE_SECONDS = 18
PARSE_BYTES = 1_000_000_000
# How deep a message search can be paged.
RANKED = 1_000
# The largest value of PostgreSQL's `integer`.
INTEGER = 2**31 - 1
# Below this, a clipped system prompt and a clipped message no longer fit side by side.
MIN_BUDGET = 32
MAX_BUDGET = 10_000_000
# One MCP client refuses a result over 25,000 tokens, counted by a tokenizer that is not ours.
MCP_REPLY_TOKENS = 18_000
