package hub

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// pathSetting reads a variable that holds a path, expanding "~" and other variables as
// huggingface_hub does.
func pathSetting(variable string) string {
	path := os.ExpandEnv(os.Getenv(variable))
	if path == "~" || strings.HasPrefix(path, "~/") {
		return os.Getenv("HOME") + path[1:]
	}
	return path
}

// under joins a name to a folder, unless the folder is unknown.
func under(folder, name string) string {
	if folder == "" {
		return ""
	}
	return filepath.Join(folder, name)
}

func homeFolder() string {
	caches := cmp.Or(pathSetting("XDG_CACHE_HOME"), under(os.Getenv("HOME"), ".cache"))
	return cmp.Or(pathSetting("HF_HOME"), under(caches, "huggingface"))
}

func cacheRoot() (string, error) {
	root := cmp.Or(pathSetting("HF_HUB_CACHE"), pathSetting("HUGGINGFACE_HUB_CACHE"), under(homeFolder(), "hub"))
	if root == "" {
		return "", errors.New("there is no cache folder: set HF_HOME")
	}
	return filepath.Abs(root)
}

func endpoint() string {
	return strings.TrimRight(cmp.Or(os.Getenv("HF_ENDPOINT"), "https://huggingface.co"), "/")
}

func accessToken() string {
	if token := strings.TrimSpace(os.Getenv("HF_TOKEN")); token != "" {
		return token
	}
	// Most people have no token file, and public files need none.
	saved, _ := os.ReadFile(cmp.Or(pathSetting("HF_TOKEN_PATH"), under(homeFolder(), "token")))
	return strings.TrimSpace(string(saved))
}

func isOffline() bool {
	value := cmp.Or(os.Getenv("HF_HUB_OFFLINE"), os.Getenv("TRANSFORMERS_OFFLINE"))
	return slices.Contains([]string{"1", "ON", "YES", "TRUE"}, strings.ToUpper(value))
}

// timeoutSetting reads a variable that holds seconds.
func timeoutSetting(variable string, standard time.Duration) time.Duration {
	if timeout, err := time.ParseDuration(os.Getenv(variable) + "s"); err == nil && timeout > 0 {
		return timeout
	}
	return standard
}
