-- The detectors of secrets and personal data. Every policy has this plugin; `use` it only to give it options.
--
-- `starts` is a short pattern with which every match starts. The screen looks for all of those at once, and runs
-- `find` only where it saw one. A token's length is a least one, and its match goes on to the end of its alphabet.

local ALNUM, HEX, URL = "[A-Za-z0-9]", "[0-9a-f]", "[A-Za-z0-9_-]"
local DOTTED, BASE64 = "[A-Za-z0-9_.-]", "[A-Za-z0-9+/]"
local LONGEST_TOKEN = 4000

-- The name, the prefix, the alphabet and the length; and where it is not the prefix, how a match starts.
local TOKENS = {
  { "age-key", "AGE-SECRET-KEY-1", "[A-Z0-9]", 58 },
  { "anthropic-key", "sk-ant-(?:api|admin)\\d\\d-", URL, 80, "sk-ant-" },
  { "artifactory-key", "AKCp", ALNUM, 69 },
  { "artifactory-token", "\\bcmVmd", ALNUM, 59, "cmVmd" },
  { "aws-bedrock-key", "\\bABSK", "[A-Za-z0-9+/=]", 109, "ABSK" },
  { "aws-key-id", "(?:AKIA|ASIA|ABIA|ACCA)", "[A-Z2-7]", 16 },
  { "azure-secret", "[A-Za-z0-9_~.]{3}\\dQ~", "[A-Za-z0-9_~.-]", 31, "...\\dQ~" },
  { "databricks-token", "dapi", HEX, 32 },
  { "digitalocean-token", "do[por]_v1_", HEX, 64 },
  { "docker-token", "dckr_pat_", URL, 27 },
  { "doppler-token", "dp\\.pt\\.", ALNUM, 43 },
  { "github-fine-grained-token", "github_pat_", "\\w", 82 },
  { "github-installation-token", "ghs_", DOTTED, 36 },
  { "github-token", "gh[pour]_", ALNUM, 36 },
  { "gitlab-job-token", "glcbt-" .. ALNUM .. "{1,5}_", URL, 20, "glcbt-" },
  { "gitlab-token", "gl(?:pat|dt|rt)-" .. URL .. "{20}", DOTTED, 0, "gl(?:pat|dt|rt)-" },
  { "google-access-token", "ya29\\.", DOTTED, 30 },
  { "google-api-key", "AIza", URL, 35 },
  { "google-client-secret", "GOCSPX-", URL, 28 },
  { "grafana-cloud-token", "glc_", "[A-Za-z0-9+/=]", 32 },
  { "grafana-token", "glsa_" .. ALNUM .. "{32}_", "[0-9A-Fa-f]", 8, "glsa_" },
  { "heroku-key", "HRKU-AA", URL, 58 },
  { "hugging-face-token", "(?:hf_|api_org_)", "[A-Za-z]", 34 },
  { "jwt", "(?<![A-Za-z0-9])ey" .. URL .. "{8,2000}+\\.ey" .. URL .. "{8,9000}+\\.", URL, 0, "ey[A-Za-z0-9_-]{8}" },
  { "linear-key", "lin_api_", ALNUM, 40 },
  { "lunette-token", "ln[tus]_", HEX, 64 },
  { "notion-token", "ntn_\\d{11}", ALNUM, 35, "ntn_" },
  { "npm-token", "npm_", ALNUM, 36 },
  { "onepassword-token", "ops_eyJ", "[A-Za-z0-9+/=_-]", 250 },
  { "openai-key", "sk-(?:proj|svcacct|admin)-", URL, 100 },
  { "openai-older-key", "sk-" .. ALNUM .. "{20}T3BlbkFJ", ALNUM, 20 },
  { "openshift-token", "sha256~", URL, 43 },
  { "perplexity-key", "pplx-", ALNUM, 48 },
  { "postman-key", "PMAK-" .. HEX .. "{24}-", HEX, 34, "PMAK-" },
  { "pulumi-token", "pul-", HEX, 40 },
  { "pypi-token", "pypi-AgE", URL, 62 },
  { "rubygems-key", "rubygems_", HEX, 48 },
  { "sendgrid-key", "\\bSG\\.", DOTTED, 66, "SG\\." },
  { "sentry-token", "sntryu_", HEX, 64 },
  { "shopify-token", "shp(?:at|ca|pa|ss)_", "[0-9A-Fa-f]", 32 },
  { "slack-app-token", "xapp-\\d-", "[A-Za-z0-9-]", 15 },
  { "slack-token", "xox[bpe]-\\d{1,13}-", "[A-Za-z0-9-]", 10, "xox[bpe]-" },
  { "slack-webhook", "hooks\\.slack\\.com/(?:services|workflows|triggers)/", BASE64, 43, "hooks\\.slack\\.com/" },
  { "square-token", "(?:sq0atp-|\\bEAAA)", URL, 22, "sq0atp-|EAAA" },
  { "stripe-key", "[sr]k_(?:live|test|prod)_", ALNUM, 10 },
  { "stripe-webhook-secret", "whsec_", "[A-Za-z0-9+/=]", 32 },
  { "terraform-token", ALNUM .. "{14}\\.atlasv1\\.", "[A-Za-z0-9_=-]", 60, ".{14}\\.atlasv1\\." },
  { "twilio-key", "\\bSK", "[0-9A-Fa-f]", 32, "SK[0-9A-Fa-f]{4}" },
  -- The field of a variable `s` is told apart by being words, or by being called.
  { "vault-older-token", "(?<![\\w.])s\\.(?![a-z]{0,20}+(?:[A-Z][a-z]{1,20}+){2,9}+\\b|\\w{24,99}\\()", ALNUM, 24,
    "(?:^|\\W)s\\.\\w{4}" },
  { "vault-token", "hv[sb]\\.", URL, 24 },
}

-- What stands in the place of a value in code and templates: a reference, a marker, a keyword or a type.
local NO_VALUE = [=[(?!\$[{(]|\{\{|\[REDACTED:|lunette0|(?:\$[A-Za-z_]{1,60}+|%[A-Z_]{1,60}+%|%(?:\(\w{1,60}+\))?s]=]
  .. [=[|[<{][\w .-]{1,60}+[>}]|\*{3,99}+|true|false|null|none|nil|undefined|string|required|optional|password)]=]
  .. [=[(?![^\s\x00"'\\,;)<@]))]=]
local ASSIGNS = [=[(?:\\?["'])?[ \t]{0,20}(?::=|=>|[:=])[ \t]{0,20}]=]

-- A call, an index, a member, the end of a statement or the start of a sentence is no value.
local NOT_CODE = [=[(?![=:%]|[(\[{]|[*&]?[A-Za-z_.:]{1,100}+[(\[]|[*&]?[A-Za-z_.]{1,100}+[,)]]=]
  .. [=[|(?:self|this|args|options|config|os|process)\.|(?:[\w.]{0,50}[._])?passw(?:or)?d[\s;]]=]
  .. [=[|(?:await|must|cannot|should|does|invalid|incorrect|!vault|passed|failed)\s)]=]

-- Where the name is itself a value, and the next member is called `value`.
local NAMES_NEXT = [=[(?:["']?[,\s]{1,40}+["']?value|</\w{1,20}+>\s{0,40}+<value)?]=]

---A value after a name: quoted, bare, or as XML. Group 1 is the value.
---@param name string
---@param least integer
---@param condition string a look ahead at the value
---@return string
local function assignment(name, least, condition)
  local parts = { ASSIGNS = ASSIGNS, VALUE = NO_VALUE .. condition, NOTCODE = NOT_CODE, LEAST = "{" .. least .. "}",
    SOME = "{" .. least .. ",9000}+", ANY = "{0,9000}+", BARE = [=[[^\s\x00"'\\<>;&]]=] }
  -- Words in capitals stand for those parts, and ~ keeps two apart.
  local forms = table.concat({
    [=[ASSIGNS"VALUE((?=[^"]LEAST)[^"\\\n]ANY(?:\\.[^"\\\n]ANY){0,12}+)(?:"|\z)]=],
    [=[ASSIGNS\\"VALUE([^"\\\n]SOME)\\"]=],
    [=[ASSIGNSb?'VALUE([^'\n]{1,9000}+(?:''[^'\n]ANY){1,4}+|[^'\n]SOME)']=],
    -- A variable of the environment may hold any sign.
    [=[(?<=(?-i:[A-Z\d]))=VALUE([^\s\x00"'\\]SOME)]=],
    -- ; and & end a value only before another name.
    [=[[ \t]{0,20}(?::[ ][>|][-+]?\r?\n|[:=])[ \t]{0,20}VALUE~NOTCODE((?=[^\s\x00"'\\<>]LEAST)BARE~ANY]=]
      .. [=[(?:[;&](?![\w ]{1,40}=)BARE{1,9000}+){0,6}+)]=],
    [=[(?:[ ][\w:]{1,30}+="[^"\n]{0,200}+"){0,3}+>(?:<!\[CDATA\[)?VALUE([^<\]\n]SOME)(?:</|\]\])]=],
    [=[">VALUE([^<\n]SOME)</(?:property|entry|param|setting)]=],
  }, "|"):gsub("(%u%u+)~?", parts)
  return "(?i)" .. name .. NAMES_NEXT .. "(?|" .. forms .. ")"
end

-- Where the name may also be that of a counter or a reference, a value needs a digit or a long run of letters.
local LOOKS_RANDOM = [=[(?=[^\s"'<]{0,100}?(?:\d|[A-Za-z]{16}))]=]
local PASSWORD = [=[(?:(?<!/)pass(?:wo?r?d|phrase)(?:\d|(?-i:_(?!FILE|PATH|MIN|MAX|LEN)[A-Z]{1,12}+))?]=]
  .. [=[|(?-i:(?<=_|DB)PASS)|(?<=db[._]|smtp[._]|mail[._]|sql[._]|user[._]|admin[._]|auth[._])pass|(?<=[;_])pwd)]=]
local KEY = "(?:api|access|account|app|private|secret|auth|encryption|signing)[_.-]?key"
-- Some tokens only say where a listing goes on.
local SECRET = "(?:secret|(?<!page|page_|next|next_|continuation|continuation_|cancellation)token|" .. KEY
  .. "(?:_base)?)"

local OTHERS = {
  ["authorization"] = { group = 1, starts = "(?i)authorization",
    find = "(?i)authorization" .. ASSIGNS .. [=[\[?(?:\\?["'])?(?:(?:bearer|basic|token)[ \t]{1,4}]=]
      .. [=[|(?:[a-z]{3,12}[ ])?]=] .. LOOKS_RANDOM .. [=[(?![\w.]{1,100}+\())]=] .. NO_VALUE
      .. "([A-Za-z0-9+/=_.~|-]{8,9000})" },
  ["aws-secret-key"] = { group = 1, starts = "(?i)(?:aws|secret).?(?:secret|access)",
    find = "(?i)(?:aws.?secret|secret.?access)[\\w ]{0,20}+[\"'> \\t:=]{1,20}(" .. BASE64 .. "{40,100})" },
  ["password"] = { group = 1, starts = "(?i:pass(?:wo?r?d|phrase)|[._]pass|pwd)|DBPASS",
    find = assignment(PASSWORD, 4, "") },
  ["private-key"] = { starts = "-----BEGIN ",
    -- Whatever stands between its lines; through its last, or as far as lines of base64 go.
    find = ([=[-----BEGIN @(?s:.{0,300}?)(?![0-9a-f]{30})#{40}(?:#{0,9000}+(?s:(?!-----END ).){1,300}?#{40})*+]=]
      .. [=[[A-Za-z0-9+/=]{0,9000}+(?:(?s:.{0,600}?)-----END @|(?:\\n|\s){1,4}+[A-Za-z0-9+/=]{1,39}+\s?\z)?]=])
      :gsub("[@#]", { ["@"] = "[A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----", ["#"] = BASE64 }) },
  ["secret"] = { group = 1, starts = "(?i)secret|token|" .. KEY, find = assignment(SECRET, 8, LOOKS_RANDOM) },
  ["url-password"] = { group = 1, starts = [=[:\\?/\\?/[^\s/:@]{0,8}[^\s/]]=],
    find = [=[:\\?/\\?/[^\s/:"'?#]{0,200}+:(?!\d{1,5}[?#])]=] .. NO_VALUE .. [=[([^\s/"'<>]{1,300})@[\w\[]]=] },
}

local ON_REQUEST = {
  ["card"] = { checksum = "luhn",
    find = "\\b(?:[2-6]\\d{14,18}|[2-6]\\d{3}(?:[ -]\\d{4}){3}|3\\d{3}[ -]\\d{6}[ -]\\d{4,5}|[34]\\d{12,13})\\b" },
  ["iban"] = { checksum = "iban",
    find = "\\b[A-Z]{2}\\d\\d(?:[A-Z0-9]{11,30}|(?: [A-Z0-9]{4}){2,7}(?: [0-9A-Z]{0,2}\\d)?)\\b" },
  ["email"] = { find = "\\b[A-Za-z0-9._%+-]{1,64}@(?:[A-Za-z0-9-]{1,63}\\.){1,4}[A-Za-z]{2,24}\\b" },
  ["phone"] = { find = "\\+[1-9](?:[ .()-]{0,2}\\d){7,14}\\b|(?:\\(\\d{3}\\) ?|\\b\\d{3}[.-])\\d{3}[.-]\\d{4}\\b" },
  ["us-ssn"] = { find = "\\b[0-8]\\d\\d-\\d\\d-\\d{4}\\b" },
  ["uk-nino"] = { find = "\\b[A-CEGHJ-PR-TW-Z][A-CEGHJ-NPR-TW-Z] ?\\d\\d ?\\d\\d ?\\d\\d ?[A-D]\\b" },
  ["ca-sin"] = { checksum = "luhn", find = "\\b\\d{3}[ -]\\d{3}[ -]\\d{3}\\b" },
}

---@param options { except: string[] }
local function setup(options)
  local defaults = {}
  for name, fields in pairs(OTHERS) do defaults[name] = fields end
  for _, token in ipairs(TOKENS) do
    local name, prefix, alphabet, length, starts = table.unpack(token)
    defaults[name] = { find = ("%s%s{%d,%d}"):format(prefix, alphabet, length, LONGEST_TOKEN), starts = starts
      or prefix }
  end
  for _, fields in pairs(defaults) do fields.default = true end
  for _, name in ipairs(options.except) do
    (defaults[name] or error(("the option except names %s, which is no detector that is on"):format(
      name))).default = false
  end
  for _, group in ipairs { defaults, ON_REQUEST } do
    for name, fields in pairs(group) do detector (name) (fields) end
  end
end

return { api = 1, options = { except = types.array { items = types.name(), default = {} } }, setup = setup }
