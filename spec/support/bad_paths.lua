-- Paths that a host answers with 400 when a gateway hands them over unchecked.
return {
  "",
  "api/agents/me",
  "http://other/api/agents/me",
  "/api/issues/..",
  "/api/issues/%2e%2E",
  "/api/issues/./comments",
  "/api/issues/a\\b",
  "/api/issues/a#b",
  "/api//issues/1",
  "/api/issues/a b",
  "/api/issues/a\r\nb",
  "/api/issues/a\0",
  "/api/issues/a%00",
  "/api/issues/a%zz",
  "/api/issues/a%2Fb",
}
