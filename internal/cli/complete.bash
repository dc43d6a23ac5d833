# Completion of berth for bash: source <(berth completion bash)
# The words on the line are only passed on. None is expanded or run.
_berth() {
	local -a words
	local current choice
	# The dot keeps an empty word under the cursor. Without -r, read takes out the backslashes.
	IFS=$' \t\n' read -a words <<<"${COMP_LINE:0:COMP_POINT}."
	words=("${words[@]//[\"\']/}")
	current=${words[-1]%.}
	unset 'words[-1]'
	[[ $current == -* ]] && words+=("$current")

	COMPREPLY=()
	# A choice may be followed by a colon and its description.
	while IFS=: read -r choice _; do
		[[ $choice == "$current"* ]] || continue
		[[ ${COMP_WORDS[COMP_CWORD]} == [\"\']* ]] || printf -v choice %q "$choice"
		COMPREPLY+=("$choice")
	done < <("${words[0]/#\~/$HOME}" "${words[@]:1}" --generate-shell-completion 2>/dev/null </dev/null)
}

complete -o bashdefault -o default -F _berth berth
