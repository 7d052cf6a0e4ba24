# Script mode: writes OUTPUT, a C++ file that defines kiln::EmbeddedFiles() over FILES, which are
# joined by "|". Each is relative to ROOT, or is absolute and goes by its last part. The assembler
# reads the files, so no escaping is needed.
string(REPLACE "|" ";" files "${FILES}")
set(index 0)
foreach(file IN LISTS files)
  cmake_path(ABSOLUTE_PATH file BASE_DIRECTORY "${ROOT}" OUTPUT_VARIABLE path)
  if(IS_ABSOLUTE "${file}")
    cmake_path(GET path FILENAME file)
  endif()
  file(SHA256 "${path}" digest) # So that a compiler cache sees a change.
  string(APPEND data
    "asm(R\"(.pushsection .rodata /* ${digest} */\n"
    "kiln_begin_${index}: .incbin \"${path}\"\n"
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
