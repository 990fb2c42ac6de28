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

func TestSecretsAmongArgumentsAreFound(t *testing.T) {
	var s Set
	s.AddWords([]string{"--api-key", "123456", `HF_TOKEN=a"b\cdef`, "--export=A=public,MY_SECRET=hidden", "--max-tokens", "999999"})
	if got, want := s.Hide(`123456 a"b\cdef a\"b\\cdef public hidden 999999`), "*** *** *** public *** 999999"; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}
