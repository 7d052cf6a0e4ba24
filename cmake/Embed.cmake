# Script mode: writes OUTPUT, a C++ file that defines kiln::EmbeddedFiles() over FILES, which are
# paths relative to ROOT joined by "|". The assembler reads the files, so no escaping is needed.
string(REPLACE "|" ";" files "${FILES}")
set(index 0)
foreach(file IN LISTS files)
  string(APPEND data
    "asm(R\"(.pushsection .rodata\n"
    "kiln_begin_${index}: .incbin \"${ROOT}/${file}\"\n"
    "kiln_end_${index}: .popsection)\");\n"
    "extern \"C\" const char kiln_begin_${index}[], kiln_end_${index}[];\n")
  string(APPEND table "      {\"${file}\", {kiln_begin_${index}, kiln_end_${index}}},\n")
  math(EXPR index "${index} + 1")
endforeach()
file(WRITE "${OUTPUT}"
  "#include \"base/embedded.h\"\n${data}"
  "const std::map<std::string_view, std::string_view>& kiln::EmbeddedFiles() {\n"
  "  static const std::map<std::string_view, std::string_view> files = {\n${table}  };\n"
  "  return files;\n}\n")
