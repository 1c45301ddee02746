// dlib's structural solver on the OCR chain, with a compiled oracle and sparse vectors. `svm.py` runs it.
//   g++ -O3 -march=native -DNDEBUG svm_dlib_chain.cpp -ldlib -lopenblas -o dlib_chain
#include <ctime>
#include <dlib/svm.h>
#include <fstream>
#include <iomanip>

constexpr int STATES = 26, FEATURES = 128, TRANSITIONS = STATES * FEATURES;
using Weights = dlib::matrix<double, 0, 1>;
using Sparse = std::vector<std::pair<unsigned long, double>>;
struct Word { std::vector<Sparse> pixels; std::vector<int> letters; };

struct Chain : dlib::structural_svm_problem<Weights, Sparse> {
    std::vector<Word> words;
    long get_num_dimensions() const override { return TRANSITIONS + STATES * STATES; }
    long get_num_samples() const override { return words.size(); }

    void feature(const Word& word, const std::vector<int>& path, Sparse& psi) const {
        psi.clear();
        for (size_t t = 0; t < path.size(); t++) {
            for (auto [j, value] : word.pixels[t]) psi.emplace_back(path[t] * FEATURES + j, value);
            if (t) psi.emplace_back(TRANSITIONS + path[t - 1] * STATES + path[t], 1);
        }
    }
    void get_truth_joint_feature_vector(long i, Sparse& psi) const override {
        feature(words[i], words[i].letters, psi);
    }
    void separation_oracle(long i, const Weights& w, double& loss, Sparse& psi) const override {
        const Word& word = words[i];
        const int length = word.letters.size();
        const double* transition = &w(TRANSITIONS);
        std::vector<std::array<double, STATES>> best(length);
        for (int t = 0; t < length; t++) {
            best[t].fill(t ? -1e300 : 0);
            for (int from = 0; t && from < STATES; from++)
                for (int to = 0; to < STATES; to++)
                    best[t][to] = std::max(best[t][to], best[t - 1][from] + transition[from * STATES + to]);
            for (auto [j, value] : word.pixels[t])
                for (int to = 0; to < STATES; to++) best[t][to] += value * w(to * FEATURES + j);
            best[t][word.letters[t]] -= 1;
        }
        std::vector<int> path(length);
        loss = 0;
        for (int t = length - 1; t >= 0; t--) {
            for (int from = 0; t + 1 < length && from < STATES; from++)
                best[t][from] += transition[from * STATES + path[t + 1]];
            path[t] = std::max_element(best[t].begin(), best[t].end()) - best[t].begin();
            loss += path[t] != word.letters[t];
        }
        feature(word, path, psi);
    }
};

int main(int, char** arguments) {  // NAME TABLE C EPSILON
    Chain chain;
    std::ifstream table(arguments[2]);
    std::string header;
    std::getline(table, header);
    for (size_t word, letter; table >> word >> letter;) {
        chain.words.resize(word + 1);
        chain.words[word].letters.push_back(letter);
        Sparse& pixels = chain.words[word].pixels.emplace_back();
        double value;
        for (int j = 0; j < FEATURES && table >> value; j++)
            if (value) pixels.emplace_back(j, value);
    }
    chain.set_c(std::stod(arguments[3]));
    chain.set_epsilon(std::stod(arguments[4]));
    Weights w;
    const std::clock_t start = std::clock();
    dlib::oca()(chain, w);
    std::cout << std::setprecision(17) << double(std::clock() - start) / CLOCKS_PER_SEC;
    for (double weight : w) std::cout << ' ' << weight;
}
