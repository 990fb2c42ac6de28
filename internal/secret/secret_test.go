package secret

import "testing"

func TestWhichNamesHoldSecrets(t *testing.T) {
	for name, want := range map[string]bool{
		"HF_TOKEN": true, "--api-key": true, "Authorization": true, "AWS_SECRET_ACCESS_KEY": true, "internal_request_auth_key": true, "apiKey": true,
		"max_tokens": false, "TOKENIZERS_PARALLELISM": false, "token_tolerance": false, "--api-key-file": false, "monkey": false,
	} {
		if Named(name) != want {
			t.Errorf("Named(%q) = %v", name, !want)
		}
	}
}

func TestJSONKeepsItsKeysAndNumbers(t *testing.T) {
	var s Set
	s.AddWords([]string{"--api-key", `123456`, `HF_TOKEN=a"b\cdef`})
	got := s.HideJSON([]byte(`{"123456": 123456, "api_key": "x", "key": "k", "argv": ["--api-key", "123456", "t=a\"b\\cdef"], "n": {"a": "123456"}}`))
	if want := `{"123456": 123456, "api_key": "***", "key": "k", "argv": ["--api-key", "***", "t=***"], "n": {"a": "***"}}`; string(got) != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}
