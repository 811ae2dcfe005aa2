-- Buyers' tokens and payments' signatures, made with the libcrypto that wrk itself is linked to.

local ffi = require "ffi"
ffi.cdef [[
  const void *EVP_sha256(void);
  void *HMAC(const void *digest, const char *key, int key_length, const char *text, size_t length, char *out, void *);
  int EVP_EncodeBlock(char *out, const char *bytes, int length);
]]

local C, sha256 = ffi.C, ffi.C.EVP_sha256()
local digest, encoded = ffi.new("char[32]"), ffi.new("char[256]")
local PLUS, SLASH, PAD, DASH, UNDERSCORE = ("+/=-_"):byte(1, 5)

local function secret(variable)
  return (os.getenv(variable):gsub("..", function(hex) return string.char(tonumber(hex, 16)) end))
end

local buyer_secret, payment_secret = secret("LOAD_BUYER_SECRET"), secret("LOAD_PAYMENT_SECRET")

local function mac(key, text)
  C.HMAC(sha256, key, #key, text, #text, digest, nil)
  return digest, 32
end

local function base64(bytes, length)
  return ffi.string(encoded, C.EVP_EncodeBlock(encoded, bytes, length))
end

-- By hand, because LuaJIT cannot compile gsub.
local function base64url(bytes, length)
  assert(length < 190, "too long for the buffer")
  length = C.EVP_EncodeBlock(encoded, bytes, length)
  while encoded[length - 1] == PAD do length = length - 1 end
  for at = 0, length - 1 do
    local char = encoded[at]
    encoded[at] = char == PLUS and DASH or char == SLASH and UNDERSCORE or char
  end
  return ffi.string(encoded, length)
end

local HEADER = '{"alg":"HS256","typ":"JWT"}'
local head = base64url(HEADER, #HEADER) .. "."
local signing = {}

-- An HS256 JWT that lasts an hour.
function signing.token(buyer, now)
  local claims = string.format('{"sub":"%s","exp":%d}', buyer, now + 3600)
  local signed = head .. base64url(claims, #claims)
  return signed .. "." .. base64url(mac(buyer_secret, signed))
end

-- The three header lines of Standard Webhooks.
function signing.headers(id, body, now)
  local signature = base64(mac(payment_secret, string.format("%s.%d.%s", id, now, body)))
  return string.format("webhook-id: %s\r\nwebhook-timestamp: %d\r\nwebhook-signature: v1,%s\r\n", id, now, signature)
end

return signing
