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
# How deep a message search can be paged.
RANKED = 1_000
# The largest value of PostgreSQL's `integer`.
INTEGER = 2**31 - 1
# Below this, a clipped system prompt and a clipped message no longer fit side by side.
MIN_BUDGET = 32
MAX_BUDGET = 10_000_000
# One MCP client refuses a result over 25,000 tokens, counted by a tokenizer that is not ours.
MCP_REPLY_TOKENS = 18_000
