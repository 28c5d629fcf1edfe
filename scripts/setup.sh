# shellcheck shell=bash
# Installs what is missing on Debian or Ubuntu.  Sourced by the other scripts, at the top of the
# checkout.

as_root() {
	if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

is_installed() {
	[[ $(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null) == installed ]]
}

apt_install() {
	as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@" >/dev/null
}

need_packages() {
	local package missing=()
	if ! command -v apt-get >/dev/null; then
		echo "This is not Debian or Ubuntu, so see to these yourself: $*" >&2
		return
	fi
	for package; do
		is_installed "$package" || missing+=("$package")
	done
	((${#missing[@]})) || return 0
	echo "Installing ${missing[*]}" >&2
	[[ -n ${package_lists_are_fresh:-} ]] || as_root apt-get update -qq
	package_lists_are_fresh=yes
	apt_install "${missing[@]}"
}

# Debian's server package would create and start a cluster of its own.  We have no use for one.
need_server_package() {
	local setting=/etc/postgresql-common/createcluster.d/kmeans-setup.conf status=0
	is_installed "$1" && return
	need_packages postgresql-common
	as_root mkdir -p "$(dirname "$setting")"
	echo 'create_main_cluster = false' | as_root tee "$setting" >/dev/null
	need_packages "$1" || status=$?
	as_root rm "$setting"
	return $status
}

# Sets PG_CONFIG, unless it is set, to the newest server that is installed, or else to the
# distribution's.  The arguments are extensions to install with it, by the ends of their packages' names.
need_postgresql() {
	local major
	need_packages gcc libc6-dev make perl
	if [[ -n ${PG_CONFIG:-} && $PG_CONFIG != /usr/lib/postgresql/* ]] || ! command -v apt-get >/dev/null; then
		return
	fi
	if [[ -n ${PG_CONFIG:-} ]]; then
		major=$(cut -d/ -f5 <<<"$PG_CONFIG")
	else
		major=$(compgen -G '/usr/lib/postgresql/*/bin/postgres' | cut -d/ -f5 | sort -n | tail -1) || true
		if ((${major:-0} < 14)); then
			need_packages postgresql-common
			major=$(apt-cache depends postgresql | sed -n 's/.*Depends: postgresql-\([0-9]*\)$/\1/p')
		fi
	fi
	need_server_package "postgresql-$major"
	need_packages "postgresql-server-dev-$major" "${@/#/postgresql-$major-}"
	export PG_CONFIG=/usr/lib/postgresql/$major/bin/pg_config
}

# Installs a requirements file in .venv.
need_python() {
	local stamp
	stamp=.venv/installed-$(cksum <"$1" | cut -d' ' -f1)
	[[ -f $stamp ]] && return
	if [[ ! -x .venv/bin/pip ]]; then
		need_packages python3 python3-venv ca-certificates
		python3 -m venv .venv
	fi
	echo "Installing $1 in .venv" >&2
	.venv/bin/pip install --quiet --disable-pip-version-check --no-compile -r "$1"
	touch "$stamp"
}
