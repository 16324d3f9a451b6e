# Loaded into every Ruby of a check. It does nothing until a class is defined that a file in on_class/ is named for.
# It requires no library, since that would fix a version before Bundler has chosen one.
# The host's side of the format is runners/records.py.
module LoopboxWatch
  FOLDER = File.dirname(__dir__)

  class Report
    def initialize(runner)
      @path = File.join(FOLDER, "reports", "#{runner}-#{Process.pid}-#{object_id}")
      @workspace = File.binread(File.join(FOLDER, "workspace")).chomp + "/"
      @file = File.open(@path, "ab").tap { |file| file.sync = true }
      ENV["LOOPBOX_IN_TEST"] = "1"
    end

    def write(*record)
      @file.write(json(record) + "\n")
    rescue IOError, SystemCallError
      nil
    end

    def inside(path)
      text(File.expand_path(path.to_s).b.delete_prefix(@workspace))
    end

    def text(value)
      value.to_s.dup.force_encoding("UTF-8").scrub
    end

    private

    def json(value)
      return "[#{value.map { |item| json(item) }.join(",")}]" if value.is_a?(Array)

      "\"#{text(value).gsub(/["\\\x00-\x1f]/) { |odd| format("\\u%04x", odd.ord) }}\""
    end
  end

  # A runner that a test starts is not counted, since its failures may be just what that test expects.
  unless ENV["LOOPBOX_COUNT_TESTS"] == "0" || ENV["LOOPBOX_IN_TEST"] || ENV["PYTEST_CURRENT_TEST"]
    scripts = Dir[File.join(__dir__, "on_class", "*.rb")].map { |path| [File.basename(path, ".rb"), path] }.to_h
    name_of = Module.instance_method(:name)
    TracePoint.new(:end) do |point|
      script = scripts.delete(name_of.bind(point.self).call)
      load(script) if script
    end.enable
  end
end
