# Copy this to config.yml, or pass it with --config. Every value shown is the default, so keep only
# what you change. An edit applies to the next request, except under `database`.

log_level: INFO # DEBUG, INFO, WARN or ERROR

# The language model. Without one, summaries are extractive. See docs/guides/providers.md.
llm:
  provider: openai # any OpenAI-compatible address; or anthropic, or bedrock
  base_url: # such as http://localhost:11434/v1; left empty with a model named, OpenAI
  model:
  api_key_env: OPENAI_API_KEY # the variable that holds the key, if the provider needs one
  timeout_seconds: 60
  region: # for bedrock, here or in the next two sections, if it is not AWS_REGION
  context_tokens: # a model's size, if it cannot be learnt: 32768, or by name: {"qwen*": 32768}
  extra_body: {} # fields for the broker's own requests, such as {reasoning_effort: low}
  job_models: {} # a model each for summaries, priority, extraction or lessons: {summaries: NAME}

embeddings:
  provider: auto # api if base_url is set, else local; or bedrock; none searches by keyword only
  base_url:
  model: # local: a Hugging Face name or a folder; the default is Xenova/all-MiniLM-L6-v2
  api_key_env: OPENAI_API_KEY
  timeout_seconds: 60
  dimensions: # asked of a provider whose vectors can be shortened
  batch_size: 64
  context_window_size: 0 # earlier messages put before each one that is embedded

# An optional second pass over search results, at any /v1/rerank address.
reranker:
  provider: auto # api if base_url is set, else none; or bedrock
  base_url:
  model:
  api_key_env: RERANKER_API_KEY
  timeout_seconds: 4
  candidates: 50 # results that it is shown
  top_n: 10 # results that it places; any others follow in their first order

# docs/concepts/search.md explains each signal. 0 turns one off.
ranking:
  fusion: zscore # or rrf, which uses keywords, vectors and recency alone
  keyword_weight: 0.3 # vectors get the rest
  neighbour_weight: 1
  sitting_weight: 0.35
  speaker_boost: 2
  first_person_boost: 0.8
  date_boost: 3
  coverage_weight: 1.5 # for having more of the query's words in or beside a turn
  form_weight: 0.8 # for opening a session, not being a question, and saying when
  spread_weight: 0.2 # against many results from one session
  exact_scan_limit: 5000 # up to this many passages, every one is scored
  least_similarity: 0.2 # a fact that shares no word with the query enters a prompt only above this

# The vector index, for scopes past that limit. Changing m or ef_construction rebuilds it.
hnsw:
  m: 16
  ef_construction: 64
  ef_search: 200

knowledge:
  extraction: auto # by the language model if there is one, else by rules; or rules, or none
  instructions: "" # for the language model: what else to remember, and what to leave out
  outlives_messages: false # keep facts when upkeep.message_retention_days erases their messages
  # Predicates that hold one value at a time, so that a new value ends the old. * matches anything.
  single_valued: [name, lives_in, works_at, works_as, studies_at, born_in, birthday, age,
    married_to, based_in, email, phone, timezone, "favorite_*"]

lessons:
  capture: false # have the language model trace each turn that used tools, and read its outcome
  least_similarity: 0.3 # guidance needs this for a task, or half of it with words in common
  precedent_similarity: 0.7
  # The first entry that matches an agent gives its policy: shared, isolated or selective. Each may
  # name a tenant, a project and an agent, as in
  #   - {agent: legal, policy: selective, allowed_agents: [compliance]}
  sharing: []

# What each tenant's upkeep erases. An empty value keeps everything.
upkeep:
  interval_seconds: 3600
  message_retention_days: # counted from when a message was said
  fact_retention_days: # counted from when a fact was last said
  max_facts_per_user: # ended facts go first, then those said longest ago
  trace_retention_days: # counted from a trace's last outcome or repeat; its rule goes with it
  event_retention_days: 30

# Recipes for windows. Yours join these. docs/guides/build-types.md explains every field.
build_types:
  passthrough:
    max_context_tokens: auto # the model's context size less room for a reply, or a number
    fallback_tokens: 8192 # when auto finds no size
  standard-tiered:
    history: tiered # or passthrough, adaptive or run
    layers: {archival_summary: 0.08, chunk_summaries: 0.20, recent_messages: 0.72}
  knowledge-enriched:
    layers: # The three tiers divide what these leave, in the proportions 5, 15 and 50.
      profile: 0.10 # who the user is, their needs, standing requests and pinned facts
      knowledge_graph: 0.15 # facts
      documents: 0.20 # passages of the user's documents, and their spaces'
      semantic_messages: 0.35 # recalled messages. Like each share here, it is an upper limit.
    fallback_tokens: 16000
  agent:
    history: run
    layers:
      archival_summary: 0.05
      chunk_summaries: 0.15
      recent_messages: 0.35
      profile: 0.10
      lessons: 0.08 # rules, anti-patterns, precedents and skills
      knowledge_graph: 0.05
      documents: 0.10
      semantic_messages: 0.07
      tools: 0.10 # schemas of brokered tools
    fallback_tokens: 16000
  adaptive:
    history: adaptive
    layers: {profile: 0.10, persistent: 0.25, summarized: 0.35, immediate: 0.40}
    compression_strategy: summarize # or keyword_extract, semantic_cluster, temporal_compress
    priority_weights:
      {recency: 0.3, frequency: 0.2, importance: 0.25, user_interaction: 0.15, sentiment: 0.1}

# What a key may do. `access` is read, write or admin. `tools` narrows that by name, as in
#   searcher: {access: read, tools: ["conv_search*"]}
roles:
  admin: {access: admin}
  agent: {access: write}
  reader: {access: read}

# The proxy, under /memory and at models named memory/NAME. See docs/guides/chat.md.
chat:
  models: # the names that it allows, such as [gpt-6-luna]; by default, those that the provider lists
  build_type: knowledge-enriched
  agent_build_type: # for a request with tools; by default `agent`, or a build_type of your choice
  max_memory_tokens: 4000 # the most that memory adds to one turn, whatever the model's size
  when_down: continue # without the database, call the provider with no memory; or `fail`
  recall_rounds: 3 # how often in one reply the model may read what was cleared; 0 withholds the tool
  max_context_tokens: auto # for a whole request and its reply; auto is the model's context size
  participant_id: chat
  # Where requests go. Each is `llm` by default, if that speaks its protocol. Each may have base_url,
  # api_key_env (OPENAI_API_KEY, ANTHROPIC_API_KEY), timeout_seconds (600) and context_tokens.
  # With `credentials: client`, each client's own key goes to the provider.
  upstreams:
    openai: # {} is OpenAI itself
    anthropic: # {} is Anthropic itself

# The broker's own agent, as the model `context-broker`.
imperator:
  system_prompt: # replaces the built-in one
  build_type: knowledge-enriched
  max_context_tokens: auto
  participant_id: imperator
  admin_tools: false # gives admins reports, and lets the operator change tuning and build types

# Other MCP servers, to offer through the broker_ tools. See docs/guides/tool-broker.md.
#   - name: files
#     transport: stdio # or http, or sse; the default is http with a url, and else stdio
#     command: npx # a remote server has `url` and `headers` in place of these four
#     args: [-y, "@modelcontextprotocol/server-filesystem", /srv/notes]
#     env: {TOKEN: "${FILES_TOKEN}"}
#     cwd: /srv
#     description: Our shared notes # with the tags, for the catalogue and for matching
#     tags: [files, notes]
#     send_caller: false # tell the server who calls
#     timeout: 30s # for a call, including any wait for the server to start
#     health_check: {interval: 30s, timeout: 5s} # an idle server is pinged
#     audit:
#       enabled: true
#       truncate_args: 4096 # hash only this many bytes; by default, all
#       truncate_result: 8192 # the largest size to record; by default, any
#     access: [{tenant: default, role: agent, tools: ["read_*"]}] # with none, only the operator
servers: []

gateway:
  egress_proxy: # for traffic to those servers, such as http://proxy.internal:3128
  refresh_seconds: 300 # how often their lists of tools are fetched
  least_similarity: 0.15 # what the best tool must score; 2.25 times this with no shared word

audit:
  sinks: [database] # and jsonl; or [] for none
  path: # for jsonl; the default is audit.jsonl in the data directory, and on AWS it is the log
  retention_days: 90 # in the database

usage:
  retention_days: 400
  prices: {} # dollars a million tokens: {"llama*": {input: 0.2, output: 0.6, cache_read: 0.02}}

http:
  keyless: auto # on loopback, no key is needed until one is made; or true, or false
  allowed_origins: [] # pages that may call with no key, such as http://localhost:3000
  user_headers: [X-OpenWebUI-User-Id] # headers that act as X-User-Id
  conversation_headers: [X-OpenWebUI-Chat-Id] # headers that name a chat whose history is resent

# Tokens from an OIDC issuer, besides keys. See docs/guides/sign-in.md.
sign_in:
  issuer: # exactly the tokens' `iss`, with any final slash; HTTPS, except on loopback
  resource: # the address that MCP clients are given; it is required, and ends in /mcp
  audience: # what a token's `aud` must hold; the default is the resource
  scopes: [] # a token needs all of these, in `scope` or `scp`
  user_claim: sub # if it is `email`, the token must also have `email_verified`
  groups_claim: groups # a space may list these as `group:NAME`
  tenant_claim: # names the tenant, which is created if it is new
  tenant: # for every token, with no tenant_claim; the default is `default`
  role_claim:
  role_map: {} # from that claim's values to roles; the first match wins: {staff: agent}
  role: # for any other token; the default is agent, or with a role_claim, to refuse it with 403

# Past one of these, the answer is 429. An empty value is no limit.
rate_limits:
  key_requests_per_minute:
  user_requests_per_minute:
  tenant_tokens_per_day: # of the language model; background work waits for the next day, in UTC
  background_tokens_per_day: 10000000 # for each tenant's jobs alone; it never refuses a chat

tuning:
  verbose_logging: false # log each tool call and job with its duration

  # Summaries
  chunk_size: 20 # messages in a chunk
  chunk_summary_tokens: 180
  consolidation_threshold: 3 # chunk summaries folded into the archive at a time
  consolidation_keep_recent: 2 # the newest chunk summaries are never folded
  summarization_temperature: 0.1
  summarization_max_input_tokens: 6000 # a chunk's longest messages are cut to fit this
  trigger_threshold_percent: 0.1 # how far ahead of need to summarise, as a share of the budget
  idle_window_days: 7 # a window unread for this long causes no work until it is read

  # Windows
  reply_reserve_tokens: 4096 # left free by an auto budget; at most a quarter of the context
  tokens_per_message_estimate: 150 # sizes a read; a conversation's own mean is used if it is less

  # Facts
  extraction_batch_seconds: 3 # how long new turns wait for more to share their model call
  extraction_batch_messages: 30 # the most that one model call reads
  extraction_max_chars: 90000 # likewise; a single longer message is read up to here
  memory_half_lives: {ephemeral: 3, contextual: 14, factual: 60, historical: 365} # in days

  # Search
  content_truncation_chars: 500 # of each result
  query_truncation_chars: 2000
  search_candidate_limit: 100 # from each of keywords and vectors, in a large scope or under rrf
  rrf_constant: 60
  recency_decay_days: 90 # older messages start to lose score
  recency_max_penalty: 0.2 # the share that they have lost at twice that age

  # The Imperator
  imperator_max_iterations: 5 # model calls for one answer
  imperator_temperature: 0.3

  # Jobs
  worker_poll_interval_seconds: 2 # how often idle workers look for another process's jobs
  max_retries: 3
  retry_backoff_seconds: 2 # doubles with each retry
  dead_letter_sweep_interval_seconds: 60 # how often a job that died in an outage is tried again
  # How long a worker may hold a job. If a model's timeout_seconds is over 60, at least 3 times that.
  assembly_lock_ttl_seconds: 300
  extraction_lock_ttl_seconds: 180
  job_lock_ttl_seconds: 300 # for every other kind of job

# The address comes from DATABASE_URL. Without that, PostgreSQL runs in the data directory.
database:
  pool_min_size: 2
  pool_max_size: 10 # one tenant may hold four fifths of them
  pool_timeout_seconds: 5 # a request that gets no connection in this time is answered 503
