# shellcheck shell=bash
# The ways that scripts/install gets a package. Each uses the machine's own sources.

cache=$("${scripts:?}/cache-dir")
unpacked=$cache/unpacked

say() { echo "install: $*" >&2; }

fail() {
	say "$@"
	exit 1
}

have_apt() { command -v apt-get >/dev/null; }
have_brew() { command -v brew >/dev/null; }

# Installs system-wide, or returns 1 if that would need a password or remove another package.
apt_install() {
	local as_root=(env DEBIAN_FRONTEND=noninteractive)
	if ((EUID != 0)); then
		sudo -n true 2>/dev/null || return 1
		as_root=(sudo -n "${as_root[@]}")
	fi
	say "installing $* with apt"
	"${as_root[@]}" apt-get -qq update >&2 || say "apt-get update failed; trying the package lists at hand"
	"${as_root[@]}" apt-get -qq -o DPkg::Lock::Timeout=120 install --no-install-recommends --no-remove "$@" </dev/null >&2
}

# apt_or_fail WHAT PACKAGE... installs system-wide, or else asks the user for WHAT.
apt_or_fail() {
	if ! have_apt || ! apt_install "${@:2}"; then fail "install $1, then try again"; fi
}

# Unpacks packages, and the dependencies that the machine lacks, without privileges.
apt_unpack() (
	say "unpacking $* into $unpacked"
	state=$(mktemp -d)
	trap 'rm -rf "$state"' EXIT
	chmod 755 "$state" # under root, apt downloads as another user
	mkdir -p "$state/lists/partial" "$state/archives/partial" "$unpacked"
	apt=(apt-get -qq -o "Dir::State::Lists=$state/lists" -o "Dir::Cache=$state" -o Debug::NoLocking=true)
	"${apt[@]}" update >&2 || say "apt-get update failed; trying the package lists at hand"
	"${apt[@]}" install --download-only --reinstall --no-install-recommends "$@" </dev/null >&2 ||
		fail "apt could not download $*"
	for package in "$state"/archives/*.deb; do
		dpkg-deb --extract "$package" "$unpacked" || fail "could not unpack $package"
	done
)

# debian_unpack SUITE DIR PACKAGE... unpacks packages of another Debian release, and all that they depend on.
debian_unpack() (
	suite=$1 root=$2
	shift 2
	have_apt || fail "found no apt, which is needed to fetch $* from Debian"
	say "unpacking $* of Debian $suite into $root"
	state=$(mktemp -d)
	trap 'rm -rf "$state"' EXIT
	chmod 755 "$state"
	mkdir -p "$state/lists/partial" "$state/archives/partial" "$root"
	# shellcheck disable=SC2016 # apt fills in the field
	mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep -m1 '/debian/$') || fail "apt has no Debian mirror"
	echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main" >"$state/sources.list"
	touch "$state/status" # With nothing installed, apt fetches every dependency.
	apt=(apt-get -qq -o "Dir::State::Lists=$state/lists" -o "Dir::State::Status=$state/status" -o "Dir::Cache=$state"
		-o "Dir::Etc::SourceList=$state/sources.list" -o Dir::Etc::SourceParts=- -o Debug::NoLocking=true)
	"${apt[@]}" update >&2 && "${apt[@]}" install --download-only --no-install-recommends "$@" </dev/null >&2 ||
		fail "apt could not download $* of Debian $suite"
	for package in "$state"/archives/*.deb; do
		dpkg-deb --extract "$package" "$root" || fail "could not unpack $package"
	done
)

# wrap_with_loader ROOT PROGRAM DIR [FLAG] puts in DIR a script that runs a program of debian_unpack on its own C library.
wrap_with_loader() {
	local wrapper=$3/${2##*/} loaders=("$1"/usr/lib/*-linux-*/ld-linux*.so.*)
	{
		echo '#!/usr/bin/env bash'
		printf 'exec %q --library-path %q %q "$@"' "${loaders[0]}" "${loaders[0]%/*}" "$1/$2"
		if (($# > 3)); then printf ' %q' "$4"; fi
		echo
	} >"$wrapper"
	chmod +x "$wrapper"
}

# unpacked_or_installed PATTERN prints a file of a package that apt_unpack fetched, or skipped because the machine has it.
unpacked_or_installed() {
	local found
	found=$(compgen -G "$unpacked/$1" || compgen -G "/$1") || fail "found no $1"
	echo "${found%%$'\n'*}"
}

# Prints the LD_LIBRARY_PATH that unpacked programs need.
unpacked_libraries() {
	local libraries=$unpacked/usr/lib dir
	for dir in "$unpacked"/{usr/,}lib/*-linux-*; do
		if [[ -d $dir ]]; then libraries+=:$dir; fi
	done
	echo "$libraries"
}

# wrap_unpacked PROGRAM [FLAG] puts in $cache/bin a script that runs usr/PROGRAM with its libraries.
wrap_unpacked() {
	local wrapper=$cache/bin/${1##*/}
	mkdir -p "$cache/bin"
	{
		echo '#!/usr/bin/env bash'
		printf 'export LD_LIBRARY_PATH=%q\n' "$(unpacked_libraries)"
		if [[ $1 == */sysbench ]]; then printf 'export LUA_PATH=%q\n' "$unpacked/usr/share/sysbench/?.lua"; fi
		printf 'exec %q "$@"' "$unpacked/usr/$1"
		if (($# > 1)); then printf ' %q' "$2"; fi
		echo
	} >"$wrapper"
	chmod +x "$wrapper"
}

conda_program() { command -v micromamba || command -v mamba || command -v conda || true; }

# conda_create NAME PACKAGE... makes an environment in $cache/NAME.
conda_create() {
	local prefix=$cache/$1 conda
	shift
	conda=$(conda_program)
	[[ -n $conda ]] || fail "$* come from conda-forge, which needs micromamba, mamba or conda on PATH; none is there"
	say "installing $* into $prefix"
	rm -rf "$prefix" # what an interrupted attempt left
	"$conda" create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$@" </dev/null >&2
}
